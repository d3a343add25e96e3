"""What every other layer shares: errors, units, descriptions, regions and the Step contract."""
