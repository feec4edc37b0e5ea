"""Whether a revision allows a look-up, a connection, an address or a request."""
