"""GTM's responsibilities, and what follows from them."""
