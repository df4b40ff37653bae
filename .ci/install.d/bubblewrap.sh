debian bubblewrap
