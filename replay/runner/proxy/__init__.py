"""Sockets: the recording proxy, the replay server and the certificates that they share."""
