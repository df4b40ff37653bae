debian postgresql
