package warm

func fillHeap() {}
