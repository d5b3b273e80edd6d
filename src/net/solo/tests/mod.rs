mod waits;
