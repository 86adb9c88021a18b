"""Starting, watching and ending the processes behind the API."""
