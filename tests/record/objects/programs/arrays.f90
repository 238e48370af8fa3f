! Prints each array's name and pages.
module store
  real(8) :: kept(512 * 1500)
end module

program arrays
  use, intrinsic :: iso_c_binding
  use store
  use uncore_trace
  real(8), allocatable, target :: first(:), second(:)
  real(8) :: shared(512 * 1000)
  common /block/ shared
  allocate(first(512 * 9000))
  allocate(second(512 * 5000))
  call uncore_name_memory(c_loc(second), size(second, kind=c_size_t) * c_sizeof(second(1)), "pressure  ")
  call random_number(first)
  call random_number(second)
  call random_number(kept)
  call random_number(shared)
  print '(a)', "arrays.f90:13 9000", "pressure 5000", "store::kept 1500", "block_ 1000"
end program
