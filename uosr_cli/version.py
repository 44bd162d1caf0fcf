import time

VERSION = "0.2.0"


STARTED = time.time()  # when uosr was imported
