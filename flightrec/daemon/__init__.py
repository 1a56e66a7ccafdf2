"""Holds the daemon, which watches for signals, captures incidents and serves a socket."""
