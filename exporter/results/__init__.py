"""The results, as `/v1/abs` and `report` give them."""
