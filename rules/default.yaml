# What every rule file starts from: size labels, and nothing that blocks or lands.
version: 1

size:
  # Each label's lower bound, in lines added plus lines deleted.
  labels: {"size:XS": 0, "size:S": 10, "size:M": 50, "size:L": 250, "size:XL": 1000}
