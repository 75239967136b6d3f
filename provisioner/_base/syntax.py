"""Python 3.11 and 3.12 have releases in which two threads that use `ast` at once raise `SystemError`."""

import threading

AST_MUTEX = threading.RLock()
