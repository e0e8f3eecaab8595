"""Put faults and findings into words."""
