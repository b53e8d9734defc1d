package turn

// Unwrap returns why the turn could not be committed.
func (u Unsettled) Unwrap() error { return u.error }
