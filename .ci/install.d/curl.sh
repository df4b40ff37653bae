debian curl
