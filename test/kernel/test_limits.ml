(* Kernels that are past a limit, or ill formed in a way that types cannot show.
*)

module K = Nx_array_kernel

let rec iterate n f x = if n = 0 then x else iterate (n - 1) f (f x)
let refuses saying f = Check.invalid ~saying f
let of_body body = K.(kernel "k" nil body)
let discard e = K.( let* ) e (fun _ -> K.unit)

let result_of body =
  let out = Kit.zeros 1 in
  K.launch
    K.(kernel "k" (output "out" i32 @-> nil) (fun out -> out.%(int 0) <- body))
    ~grid:[| 1 |] [ Array out ];
  (Kit.to_ints out).(0)

let () =
  Check.test "nesting" @@ fun () ->
  let nested n = iterate n K.(fun x -> x + int 1) (K.global_id X) in
  Check.int ~expected:95 (result_of (nested 95));
  refuses [ "100 deep" ] (fun () -> nested 1_000_000);
  refuses [ "100 deep" ] (fun () ->
      iterate 1_000_000 K.(when_ (bool true)) K.unit);
  refuses [ "100 deep" ] (fun () -> iterate 1_000_000 K.(helper "h" nil) K.unit)

let () =
  Check.test "size, counting what is shared each time" @@ fun () ->
  refuses [ "50000 nodes" ] (fun () -> iterate 64 K.(fun x -> x + x) (K.int 1));
  refuses [ "50000 nodes" ] (fun () ->
      K.seq (List.init 1_000_000 (fun _ -> K.barrier)));
  let large () =
    K.(helper "h" nil (discard (iterate 13 (fun x -> x + x) (int 1))))
  in
  refuses [ "50000 nodes" ] (fun () ->
      of_body (K.seq (List.init 4 (fun _ -> large ()))))

let () =
  Check.test "long chains and shared helpers cost no more than their text"
  @@ fun () ->
  let kernel =
    K.(
      kernel "chain" (output "out" i32 @-> nil) @@ fun out ->
      let rec double n x =
        if Int.equal n 0 then out.%(x) <- x
        else ( let* ) (x + x) (double (pred n))
      in
      double 12_000 (global_id X))
  in
  Check.that "unproved"
    (K.proved kernel ~grid:[| 1 |] [ Array (Kit.zeros 1) ] = [ false ]);
  let twice f = K.(helper "twice" nil (f + f)) in
  let calls = of_body (discard (iterate 40 twice (K.int 1))) in
  [ K.C; Cuda; Metal ]
  |> List.iter @@ fun dialect ->
     Check.that "linear"
       (String.length (K.source dialect kernel).text < 1_000_000);
     Check.that "each helper once"
       (String.length (K.source dialect calls).text < 20_000)

let () =
  Check.test "a huge condition is not evaluated for each access" @@ fun () ->
  let guarded_by levels =
    K.(
      kernel "k" (output "out" i32 @-> nil) @@ fun out ->
      let* i = iterate levels (fun x -> max x x) (global_id X) in
      when_ (max i i < length out) (out.%(max i i) <- int 1))
  in
  let proved levels =
    K.proved (guarded_by levels) ~grid:[| 9 |] [ Array (Kit.zeros 4) ]
  in
  Check.that "a small one is used" (proved 3 = [ true ]);
  Check.that "a huge one is not" (proved 8 = [ false ])

let () =
  Check.test "local arrays" @@ fun () ->
  let own n = of_body K.(private_array "p" i32 n (fun _ -> unit))
  and shared n = of_body K.(threadgroup_array "s" i32 n (fun _ -> unit)) in
  List.iter (fun n -> refuses [ "length" ] (fun () -> own n))
    [ 0; -1; max_int ];
  refuses [ "private"; "262144" ] (fun () -> own 65_537);
  ignore (shared 8192);
  refuses [ "threadgroup"; "32768" ] (fun () -> shared 8193);
  (* The largest fits the stack of every thread of the pool. *)
  Arrays.with_threads 4 @@ fun () ->
  let largest =
    K.(
      kernel "largest" (output "out" i32 @-> nil) @@ fun out ->
      private_array "p" i32 65_536 @@ fun p ->
      for_ (int 0) (int 1) @@ fun _ ->
      seq
        [ p.%(out.%(global_id X)) <- int 3; out.%(global_id X) <- p.%(int 0) ])
  in
  let out = Kit.zeros 2000 in
  K.launch largest ~grid:[| 2000 |] [ Array out ];
  Check.ints ~expected:(Array.make 2000 3) (Kit.to_ints out)

type any_type = Type : 'a K.ty -> any_type

type 'use signature =
  | Signature : ('f, K.i32, 'use) K.parameters * 'f -> 'use signature

let () =
  Check.test "types and parameters" @@ fun () ->
  let doubled (Type t) = Type K.(record "r" (member "a" t ** member "b" t))
  and wrapped (Type t) = Type K.(record "r" (member "a" t)) in
  refuses [ "4096 bytes" ] (fun () -> iterate 64 doubled (Type K.i32));
  refuses [ "100 deep" ] (fun () -> iterate 1000 wrapped (Type K.i32));
  refuses [ "no member" ] (fun () -> K.(record "r" no_member));
  let repeated n parameter =
    let add (Signature (rest, body)) =
      Signature (K.(parameter @-> rest), fun _ -> body)
    in
    iterate n add (Signature (K.nil, K.int 0))
  in
  let map (Signature (parameters, body)) = K.map "m" parameters body in
  let out = Kit.ints [| 1 |] in
  K.apply (map (repeated 17 K.(element "x" i32))) ~out
    (List.init 17 (fun _ -> K.Array (Nx_array.zeros Int4 [||])));
  Check.ints ~expected:[| 0 |] (Kit.to_ints out);
  refuses [ "18 inputs" ] (fun () -> map (repeated 18 K.(element "x" i32)));
  refuses [ "128" ] (fun () -> map (repeated 128 K.(value "x" i32)))

let () =
  Check.test "what types cannot rule out" @@ fun () ->
  let escaped = ref (K.int 0) in
  ignore
    (K.for_ ~name:"lost" (K.int 0) (K.int 1) (fun i -> escaped := i; K.unit));
  let escaped = !escaped in
  let open K in
  let _, (no, yes) =
    variant "flag" (case "No" no_member ++ case "Yes" no_member)
  in
  let arm case = on case (fun () -> unit) in
  refuses [ "lost"; "scope" ] (fun () -> of_body (discard escaped));
  refuses [ "out of range" ] (fun () -> int 0x8000_0000);
  refuses [ "gamma" ] (fun () -> intrinsic "gamma" [ float 1. ]);
  refuses [ "pow(1.0)"; "takes 2" ] (fun () -> intrinsic "pow" [ float 1. ]);
  refuses [ "takes 1" ] (fun () -> intrinsic "sin" []);
  refuses [ "0 arms"; "Yes" ] (fun () -> match_ (inject no ()) [ arm no ]);
  refuses [ "2 arms" ] (fun () ->
      match_ (inject no ()) [ arm no; arm yes; arm no ]);
  refuses [ "mutable" ] (fun () ->
      of_body (( let& ) (int 0) (fun x -> helper "h" nil (x := int 1))));
  refuses [ "return" ] (fun () ->
      map "m" nil (( let* ) return (fun _ -> int 0)));
  refuses [ "no grid" ] (fun () -> map "m" nil (helper "h" nil (global_id X)));
  refuses [ "no array holds" ] (fun () -> map "m" nil unit);
  refuses [ "threadgroup" ] (fun () ->
      of_body (helper "h" nil (threadgroup_array "s" i32 1 (fun _ -> unit))));
  refuses [ "atomic" ] (fun () ->
      private_array "p" i32 1 (fun p -> atomic Add (at p (int 0)) (int 1)));
  refuses [ "atomic" ] (fun () ->
      kernel "k" (output ~dtype:(Any Int8) "a" i32 @-> nil) @@ fun a ->
      discard (atomic Add (at a (int 0)) (int 1)));
  refuses [ "cannot be written" ] (fun () ->
      kernel "k" (input "a" f32 @-> output "z" complex64 @-> nil) @@ fun a z ->
      field complex64 (fun _ -> a.%(int 0)) (at z (int 0)) := float 1.)

let () =
  Check.test "going round the types reaches no memory" @@ fun () ->
  let module Node = Nx_array_kernel__Node in
  let i32 = Node.scalar Int32 and unit = Node.unit () in
  let array ?(is_mutable = false) space =
    Node.variable "a" ~is_mutable (Node.array space ~length:1 i32)
  in
  let maybe =
    Node.composite "v" ~is_variant:true [| ("A", [| ("x", i32) |]) |]
  in
  refuses [ "only a parameter" ] (fun () -> Node.let_ (array Output) unit unit);
  refuses [ "cannot be written" ] (fun () ->
      Node.assign (array ~is_mutable:true Private) (array Private));
  refuses [ "not a value" ] (fun () ->
      Node.helper "h" [| array Private |] unit);
  refuses [ "payloads" ] (fun () ->
      Node.match_
        (Node.variable "v" ~is_mutable:false maybe)
        [| ((maybe, 0), [| array Private |], unit) |])

let () =
  Check.test "the most private memory, on every thread" @@ fun () ->
  Arrays.with_threads 4 @@ fun () ->
  let size = 65_536 and count = 64 in
  let from_scratch i =
    K.(
      private_array "scratch" i32 size @@ fun scratch ->
      let* _ = for_ (int 0) (int size) (fun j -> scratch.%(j) <- i + j) in
      scratch.%(i * int 1000))
  in
  let expected = Array.init count (fun i -> 1001 * i) in
  let out = Kit.zeros count in
  K.launch ~grid:[| count |]
    K.(
      kernel "k" (output "out" i32 @-> nil) (fun out ->
          out.%(global_id X) <- from_scratch (global_id X)))
    [ Array out ];
  Check.ints ~expected (Kit.to_ints out);
  let out = Kit.zeros count in
  K.apply ~out
    K.(map "m" (element "i" i32 @-> nil) from_scratch)
    [ Array (Sample.iota Uint8 [| count |]) ];
  Check.ints ~expected (Kit.to_ints out)

let () = Check.run ()
