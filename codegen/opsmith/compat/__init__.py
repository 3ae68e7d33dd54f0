"""Other libraries' functions, with their names and arguments, on the catalogue's ops."""
