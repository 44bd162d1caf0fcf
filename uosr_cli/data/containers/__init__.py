"""Each container is read by its library into Arrow arrays. Nothing here knows what they mean."""
