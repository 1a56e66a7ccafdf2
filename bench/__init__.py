"""`make bench` measures what flightrec costs, each figure beside a peer from the same run."""
