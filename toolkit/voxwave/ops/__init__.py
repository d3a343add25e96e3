"""The operations. Each is a Step, and most have a public function."""
