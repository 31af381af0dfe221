package Devel::Stratrace::Probes;

use 5.032;
use warnings;
use XSLoader ();

XSLoader::load();

1;

__END__

=head1 NAME

Devel::Stratrace::Probes - the call probes that C<use Devel::Stratrace 'probes'> loads

=head1 SEE ALSO

L<Devel::Stratrace/CALL PROBES>

=cut
