! Knows nothing of uncore-trace.
program with_likwid
  use likwid
  implicit none
  character(20) :: padded = "sweep"
  integer :: event_count = 4, calls = -7
  double precision :: events(4), seconds

  call likwid_markerInit()
  !$omp parallel num_threads(2)
  call likwid_markerThreadInit()
  call likwid_markerRegisterRegion("sweep")
  call likwid_markerStartRegion(padded)
  call likwid_markerStopRegion("sweep")
  !$omp end parallel
  call likwid_markerGetRegion("sweep", event_count, events, seconds, calls)
  print *, event_count, calls
  call likwid_markerClose()
end program
