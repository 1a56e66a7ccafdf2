"""Reads kernel logs that someone saved or pasted, and finds the incidents in them."""
