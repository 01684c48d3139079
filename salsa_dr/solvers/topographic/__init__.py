"""GTM: its sheet, EM and annealing."""
