import time

VERSION = "0.3.0"


STARTED = time.time()  # when uosr was imported
