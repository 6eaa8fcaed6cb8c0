"""Each module measures one kind of work, and fails if that work was not really done."""
