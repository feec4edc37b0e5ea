"""The guest's DNS: synthetic addresses, by which Guard later knows what a connection was aimed at."""
