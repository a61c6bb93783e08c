(* A write to an opened file touches only its own elements. *)

open Check
open Fixtures

let column k = Nx.index ~axis:1 k
let every step start = Nx.slice ~axis:0 ~start ~step
let all_are x a = Nx.equal (Nx.copy a) (Nx.broadcast (Nx.shape a) x)

let over buffer dtype =
  let count = 8 * Nx.Buffer.length buffer / Nx.Dtype.bits dtype in
  Nx.v dtype (Nx.Layout.contiguous [| count |]) buffer

let opened dtype path = over (Nx.Buffer.open_file ~access:Read_write path) dtype
let mapped dtype path = over (Nx.Buffer.map_file ~access:Read_write path) dtype

let fill dst x =
  Nx.transfer ~dst ~src:(Nx.broadcast (Nx.shape dst) (Nx.full dst.dtype [||] x))

let () =
  test "two processes each fill a column of an npy" @@ fun () ->
  System.with_file "" @@ fun path ->
  Nx.Npy.write path Int32 [| 4 lsl 20; 2 |] ignore;
  let load mode = Nx.expect Int32 (Nx.Npy.load ~mode path) in
  System.in_processes 2 (fun k ->
      fill (column k (load Open_in_place)) (Int32.of_int (k + 1)));
  let sums = Nx.Ops.sum ~axes:[ 0 ] Int64 (load Copy) in
  that "all 8M are there" (Nx.to_array sums = [| 0x400000L; 0x800000L |])

let () =
  test "processes fill neighbouring nibbles and bits" @@ fun () ->
  let race dtype ways value =
    System.with_file (String.make (1 lsl 20) '\000') @@ fun path ->
    System.in_processes ways (fun k ->
        fill (every ways k (opened dtype path)) value);
    that "every bit is set" (String.for_all (( = ) '\255') (System.read path))
  in
  race Uint4 2 15;
  race Bit 3 true

let () =
  test "atomics on a mapping, beside transfers to its neighbours" @@ fun () ->
  let race (type s) (dtype : (int, s) Nx.Dtype.t) =
    System.with_file (String.make 4096 '\000') @@ fun path ->
    let shared = mapped dtype path and size = 1 lsl Nx.Dtype.bits dtype in
    let is_over () = Nx.get shared [| 0 |] = 1 in
    System.in_processes 2 (function
      | 0 ->
          let neighbours = every 2 1 (opened dtype path) in
          while not (is_over ()) do
            fill neighbours 3
          done
      | _ ->
          Fun.protect ~finally:(fun () -> Nx.set shared [| 0 |] 1) @@ fun () ->
          while Nx.get shared [| 1 |] = 0 do
            Domain.cpu_relax ()
          done;
          Nx.Atomic.with_ shared @@ fun cells ->
          for count = 0 to 5_000_000 do
            int ~expected:(count mod size) (Nx.Atomic.fetch_add cells 100 1)
          done)
  in
  race Uint16;
  race Uint4

let () =
  test "any layout and alignment, on a file system with no mappings"
  @@ fun () ->
  System.passes_in_child @@ fun () ->
  Faults.plant No_shared_mappings;
  writes_only_its_elements ()

let with_large_file = System.with_file (String.make 100_000 '\000')

let () =
  test "a file that is cut short during a strided write is Lost" @@ fun () ->
  [ []; [ Sys.sigbus ] ]
  |> List.iter @@ fun blocked ->
     with_large_file @@ fun path ->
     System.passes_in_child @@ fun () ->
     let dst = every 2 0 (opened Uint8 path) in
     ignore (Unix.sigprocmask SIG_BLOCK blocked);
     Faults.plant Cut_short_once_mapped;
     lost ~saying:[ path; "cut short" ] (fun () -> fill dst 1);
     that "the mask is as before" (Unix.sigprocmask SIG_BLOCK [] = blocked)

let () =
  test "a stray SIGBUS does not disarm the guard" @@ fun () ->
  [ Sys.Signal_ignore; Signal_handle ignore ]
  |> List.iter @@ fun behaviour ->
     System.with_file (String.make (3 lsl 20) '\000') @@ fun path ->
     System.passes_in_child @@ fun () ->
     Sys.set_signal Sys.sigbus behaviour;
     List.iter Faults.plant [ Stray_bus_error; Cut_short_once_mapped ];
     lost ~saying:[ "cut short" ] (fun () ->
         fill (every 2 0 (opened Uint8 path)) 1)

let () =
  test "the program's own action for SIGBUS stays" @@ fun () ->
  with_large_file @@ fun path ->
  System.passes_in_child @@ fun () ->
  Sys.set_signal Sys.sigbus (Signal_handle (fun _ -> failwith "mine"));
  let dst = every 2 0 (opened Uint8 path) in
  fill dst 1;
  that "written" (all_are (Nx.full Uint8 [||] 1) dst);
  failure ~saying:[ "mine" ] (fun () ->
      Unix.kill (Unix.getpid ()) Sys.sigbus;
      Unix.sleepf 1.)

let () =
  test "a fault in another mapping is not taken for the file's" @@ fun () ->
  with_large_file @@ fun path ->
  with_large_file @@ fun other ->
  let status, _ =
    System.in_child (fun () ->
        let src = every 2 0 (mapped Uint8 other) in
        Unix.truncate other 0;
        Nx.transfer ~src ~dst:(every 2 0 (opened Uint8 path)))
  in
  that "it ends the process" (status = WSIGNALED Sys.sigbus)

let () = run ()
