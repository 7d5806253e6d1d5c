_FATPACK_COMPLETE=fish_source fatpack | source
