! Marks regions for `uncore-trace record -m`, as uncore_trace.h does. A name's trailing blanks do not count.
! Each compiler has its own format for modules, so compile this file with the program.
module uncore_trace
  use, intrinsic :: iso_c_binding, only: c_char, c_double, c_int32_t, c_null_char, c_ptr, c_size_t
  implicit none
  private
  public :: uncore_region_begin, uncore_region_end, uncore_region_work, uncore_pause, uncore_resume
  public :: uncore_handle, uncore_handle_of, uncore_handle_begin, uncore_handle_end, uncore_handle_work
  public :: uncore_name_memory

  integer, parameter :: uncore_handle = c_int32_t  ! the kind of a handle

  interface
    function handle_of_n(name, length) bind(c, name="uncore_handle_of_n")
      import :: c_char, c_size_t, uncore_handle
      character(kind=c_char), intent(in) :: name(*)
      integer(c_size_t), value :: length
      integer(uncore_handle) :: handle_of_n
    end function

    subroutine uncore_handle_begin(region) bind(c)
      import :: uncore_handle
      integer(uncore_handle), value :: region
    end subroutine

    subroutine uncore_handle_end(region) bind(c)
      import :: uncore_handle
      integer(uncore_handle), value :: region
    end subroutine

    subroutine add_work(region, amount, unit, model_bytes) bind(c, name="uncore_handle_work")
      import :: c_char, c_double, uncore_handle
      integer(uncore_handle), value :: region
      real(c_double), value :: amount, model_bytes
      character(kind=c_char), intent(in) :: unit(*)
    end subroutine

    subroutine name_memory(address, bytes, name) bind(c, name="uncore_name_memory")
      import :: c_char, c_ptr, c_size_t
      type(c_ptr), value :: address
      integer(c_size_t), value :: bytes
      character(kind=c_char), intent(in) :: name(*)
    end subroutine

    subroutine uncore_pause() bind(c)
    end subroutine

    subroutine uncore_resume() bind(c)
    end subroutine
  end interface

contains
  ! They are recursive so that every compiler keeps their variables on the stack, as threads need.

  recursive function uncore_handle_of(name) result(region)
    character(*), intent(in) :: name
    integer(uncore_handle) :: region
    region = handle_of_n(name, len_trim(name, c_size_t))
  end function

  recursive subroutine uncore_region_begin(name)
    character(*), intent(in) :: name
    call uncore_handle_begin(uncore_handle_of(name))
  end subroutine

  recursive subroutine uncore_region_end(name)
    character(*), intent(in) :: name
    call uncore_handle_end(uncore_handle_of(name))
  end subroutine

  recursive subroutine uncore_handle_work(region, amount, unit, model_bytes)
    integer(uncore_handle), intent(in) :: region
    real(c_double), intent(in) :: amount
    character(*), intent(in) :: unit
    real(c_double), intent(in), optional :: model_bytes
    character(256) :: terminated
    real(c_double) :: model
    integer :: length
    length = min(len_trim(unit), len(terminated) - 1)
    terminated = unit
    terminated(length + 1:length + 1) = c_null_char
    model = 0
    if (present(model_bytes)) model = model_bytes
    call add_work(region, amount, terminated, model)
  end subroutine

  recursive subroutine uncore_region_work(name, amount, unit, model_bytes)
    character(*), intent(in) :: name, unit
    real(c_double), intent(in) :: amount
    real(c_double), intent(in), optional :: model_bytes
    call uncore_handle_work(uncore_handle_of(name), amount, unit, model_bytes)
  end subroutine

  ! call uncore_name_memory(c_loc(grid), size(grid, kind=c_size_t) * c_sizeof(grid(1)), "grid")
  recursive subroutine uncore_name_memory(address, bytes, name)
    type(c_ptr), intent(in) :: address
    integer(c_size_t), intent(in) :: bytes
    character(*), intent(in) :: name
    call name_memory(address, bytes, trim(name) // c_null_char)
  end subroutine
end module
