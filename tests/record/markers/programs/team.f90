program team
  use uncore_trace
  implicit none
  character(20) :: padded = "sweep"
  integer(uncore_handle) :: row
  integer :: i

  row = uncore_handle_of("row")
  !$omp parallel num_threads(3)
  call uncore_region_begin(padded)
  !$omp do schedule(static)
  do i = 1, 6
    call uncore_handle_begin(row)
    call uncore_handle_work(row, dble(i), "cells  ", model_bytes=16d0)
    call uncore_handle_end(row)
  end do
  call uncore_region_work("sweep", 1d0, "sweeps")
  call uncore_region_end("sweep")
  !$omp end parallel
end program
