(* Arrays that several domains use. *)

module Nx = Nx_array

let both f g =
  let other = Domain.spawn f in
  let mine = try Ok (g ()) with exn -> Error exn in
  let theirs = Domain.join other in
  (theirs, Result.fold ~ok:Fun.id ~error:raise mine)

let () =
  Check.test "two domains import the same fresh Bigarrays" @@ fun () ->
  let[@inline never] import_twice () =
    let fresh i =
      Bigarray.Genarray.init Int16_signed C_layout [| 64 |] (fun _ -> i)
    in
    let all = Array.init 20_000 fresh in
    let import () = Array.map Nx.of_bigarray all in
    both import import
  in
  let left, right = import_twice () in
  Array.iter (fun (a : _ Nx.t) -> Nx.Buffer.free a.buffer) left;
  System.collect ();
  Array.iteri (fun i a -> Check.int ~expected:i (Nx.get a [| 63 |])) right

let () =
  Check.test "an imported Bigarray outlives the domain that imported it"
  @@ fun () ->
  let collected = Atomic.make 0 in
  let import () =
    let source =
      Bigarray.(Genarray.init Int8_unsigned C_layout [| 9 |]) (fun _ -> 7)
    in
    let a = Nx.of_bigarray source in
    Gc.finalise_last (fun () -> Atomic.incr collected) source;
    a
  in
  let imports =
    ref (List.init 50 (fun _ -> Domain.join (Domain.spawn import)))
  in
  System.collect ();
  Check.int ~expected:0 (Atomic.get collected);
  List.iter (fun a -> Check.int ~expected:7 (Nx.get a [| 8 |])) !imports;
  imports := [];
  (* With no help from a call to the library. The runtime may still hold the
     results of the last few domains. *)
  for _ = 1 to 3 do
    Gc.full_major ()
  done;
  Check.that "they go with their arrays" (Atomic.get collected > 25)

let () =
  Check.test "domains that write neighbouring bits lose nothing" @@ fun () ->
  let a = Nx.zeros Bit [| 64 |] in
  let toggle start () =
    let mine = Nx.slice ~axis:0 ~start ~step:2 a in
    for round = 1 to 20_000 do
      let value = round land 1 = 0 in
      Nx.Ops.fill mine value;
      Check.that "kept" (Array.for_all (( = ) value) (Nx.to_array mine))
    done
  in
  ignore (both (toggle 0) (toggle 1))

let () =
  Check.test "domains write the two halves of the same bytes" @@ fun () ->
  let pairs = Nx.zeros Uint4 [| 500; 2 |] and one = Nx.full Uint4 [||] 1 in
  let count k () =
    let own = Nx.index ~axis:1 k pairs in
    for _ = 1 to (16 * 300) + 5 do
      ignore (Nx.Ops.add ~out:own own one)
    done
  in
  Arrays.with_threads 3 (fun () -> ignore (both (count 0) (count 1)));
  Arrays.holds [| 500; 2 |] (Array.make 1000 5) pairs

let () =
  Check.test "exclusive holds exclude each other" @@ fun () ->
  let a = Nx.zeros Int32 [||] in
  let increment buffer =
    let lent = Nx.v Int32 a.layout buffer in
    Nx.set lent [||] (Int32.succ (Nx.get lent [||]))
  in
  let count () =
    for _ = 1 to 20_000 do
      while Nx.Claim.exclusive a.buffer increment = None do
        Domain.cpu_relax ()
      done
    done
  in
  ignore (both count count);
  Check.int ~expected:40_000 (Int32.to_int (Nx.get a [||]))

let () =
  Check.test "any calls that race give a whole result or a refusal" @@ fun () ->
  System.collect ();
  let before = Probe.live_bytes () in
  let[@inline never] race () =
    let fresh () = Nx.full Uint8 [| 300_000 |] 7 in
    let current = Atomic.make (fresh ()) in
    let step random (a : _ Nx.t) =
      match Random.State.int random 8 with
      | 0 -> Nx.Buffer.free a.buffer
      | 1 -> Option.iter (Atomic.set current) (Nx.donate ~why:"raced" a)
      | 2 ->
          ignore
            (Nx.Claim.exclusive a.buffer
               (fun b -> Nx.Ops.fill (Nx.v Uint8 a.layout b) 7))
      | 3 -> Nx.Work.finish (Nx.Work.start ~written:[ Any a ] ~read:[])
      | 4 ->
          Check.that "exported"
            ((Nx.Buffer.to_bigstring a.buffer).{299_999} = '\007')
      | 5 -> Check.int ~expected:7 (Nx.get a [| 299_999 |])
      | 6 -> Nx.Ops.fill a 7
      | _ -> Check.that "copied" (Nx.equal (Nx.copy a) (fresh ()))
    in
    let run steps () =
      Sample.repeat steps @@ fun random ->
      try step random (Atomic.get current) with
      | Nx.Refused { answer = Dead_buffer; _ } -> Atomic.set current (fresh ())
      | Nx.Refused { answer = Held_exclusive; _ } -> ()
    in
    ignore (both (run 10_000) (run 10_001))
  in
  race ();
  System.collect ();
  Check.that "nothing leaks" (Probe.live_bytes () <= before)

let () = Check.run ()
