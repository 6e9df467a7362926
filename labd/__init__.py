"""labd measures how an object detector's confidence responds to light."""
