debian chromium fonts-dejavu-core
