"""Makes reports of stored incidents and of the present."""
