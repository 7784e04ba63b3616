"""What people read: pages, tables and pictures."""
