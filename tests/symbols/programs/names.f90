module physics
  integer, volatile :: sink
contains
  subroutine advance(n)
    !$omp parallel do
    do i = 1, n
      sink = i
    end do
  end subroutine
end module

subroutine legacy(n)
  use physics
  !$omp parallel
  sink = n
  !$omp end parallel
end subroutine

program weather
  use physics
  call legacy(command_argument_count())
  print *, sink
end program
