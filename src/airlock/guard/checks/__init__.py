"""Every check that Guard makes of a look-up, a connection, a request or a response. No I/O."""
