# ringfault link watch.
