"""From sums that merge to estimates that stay valid. Pure: no I/O and no clock."""
