"""Which recorded answer a request gets. No sockets here: requests in, responses out."""
