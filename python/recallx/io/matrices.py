from contextlib import nullcontext as opened
