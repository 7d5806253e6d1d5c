eval "$(_FATPACK_COMPLETE=bash_source fatpack)"
