! Its page faults happen in array assignments. It prints their number by line, for pages of 4 KiB.
program assignment
  implicit none
  real(8), allocatable :: a(:), b(:), c(:)
  integer :: n
  n = 5120000 * (1 + command_argument_count())
  allocate(a(n), b(n), c(n / 2))
  a = 0; a(n) = n
  call copy(a, b)
  c = a(1:n / 2)
  print '(i0, 1x, i0)', 8, n / 512, 18, n / 512, 10, n / 1024
  if (sum(b) + sum(c) < 0) stop 1
contains
  subroutine copy(from, to)
    real(8), intent(in), contiguous :: from(:)
    real(8), intent(out), contiguous :: to(:)
    ! memcpy
    to = from
  end subroutine
end program
