"""The REST API. It checks who is asking and passes the request on; the logic is elsewhere."""
