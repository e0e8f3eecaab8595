"""The program as a process: the library that it loads, the channel to it, and its files."""
