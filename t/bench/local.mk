EXTRA_DIST += t/bench/compare.py t/bench/contenders.py t/bench/library.py
