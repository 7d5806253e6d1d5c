# The add-on for `dh --with fatpack`, or a build dependency on dh-sequence-fatpack.
use strict;
use warnings;
use Debian::Debhelper::Dh_Lib;

# dh_dwz, dh_strip, dh_makeshlibs and dh_shlibdeps run between these two.
insert_after('dh_fixperms', 'dh_fatpack_shelter');
insert_before('dh_installdeb', 'dh_fatpack');

1;
