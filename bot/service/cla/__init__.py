"""The contributor licence agreement: agreements, signatures, companies' lists and imports."""
