"""Linear methods, in the data's space or in a kernel's."""
