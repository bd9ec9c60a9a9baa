"""Real federations: their keys and files, the server's and a site's process, and rehearsals."""
