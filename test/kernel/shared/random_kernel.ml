module K = Nx_array_kernel

let threads, results = (32, 8)

type scope = {
  ints : K.i32 K.expr list;
  floats : K.f32 K.expr list;
  counters : K.i32 K.place list;
}

let pair = K.(record "pair" (member "n" i32 ** member "even" boolean))

let _, (whole_case, real_case) =
  K.(
    variant "number"
      (case "Int" (member "n" i32) ++ case "Real" (member "x" f32)))

let integer_operators () =
  K.[ ( + ); ( - ); ( * ); ( / ); ( mod ); ( land ); ( lor ); ( lxor ) ]
  @ K.[ ( lsl ); ( lsr ); ( asr ); min; max ]

let real_operators () = K.[ ( +. ); ( -. ); ( *. ); ( /. ); min; max ]
let comparisons () = K.[ ( = ); ( <> ); ( < ); ( <= ); ( > ); ( >= ) ]

let make random =
  let pick choices = Sample.pick random choices in
  let one_of makers = pick makers () in
  let rec whole scope depth =
    let below = depth - 1 in
    let n () = whole scope below and x () = real scope below in
    let with_int i = { scope with ints = i :: scope.ints } in
    let leaves =
      [
        (fun () -> pick scope.ints);
        (fun () -> pick scope.ints);
        (fun () -> K.int (pick [ 0; 1; -1; 3; 33; 2147483647; -2147483648 ]));
      ]
    in
    let operation () = pick (integer_operators ()) (n ()) (n ()) in
    if depth = 0 then one_of leaves
    else
      one_of
        K.
          [
            operation;
            operation;
            operation;
            (fun () -> pick [ neg; lnot ] (n ()));
            (fun () -> cast i32 (x ()));
            (fun () -> if_ (truth scope below) (n ()) (n ()));
            (fun () ->
              let wide () = cast i64 (n ()) * int64 0x1_0001L in
              cast i32
                (pick (integer_operators ()) (wide ()) (wide ()) asr int64 7L));
            (fun () ->
              let* i = n () in
              whole (with_int i) below);
            (fun () ->
              let& c = n () in
              let* _ =
                for_ (int 0) (n () land int 3) @@ fun i ->
                let inner = with_int i in
                c :=
                  !c + whole { inner with counters = c :: scope.counters } below
              in
              !c);
            (fun () ->
              match scope.counters with
              | [] -> n ()
              | c :: _ ->
                  let* _ = c := !c lxor n () in
                  !c);
            (fun () ->
              private_array "p" i32 4 @@ fun p ->
              let* _ = p.%(n () land int 3) <- n () in
              p.%(pick scope.ints land int 3) + p.%(int 1));
            (fun () ->
              let body i = whole { (with_int i) with counters = [] } below in
              helper "h" (value "i" i32 @-> nil) body (n ()));
            (fun () ->
              let* p = make pair (n (), truth scope below) in
              let count, is_even = fields pair p in
              if_ is_even count (neg count));
            (fun () ->
              match_
                (if_ (truth scope below)
                   (inject whole_case (n ()))
                   (inject real_case (x ())))
                [ on whole_case Fun.id; on real_case (cast i32) ]);
          ]
  and real scope depth =
    let below = depth - 1 in
    let x () = real scope below in
    let operation () = pick (real_operators ()) (x ()) (x ()) in
    if depth = 0 then
      pick (K.float (pick [ 0.1; -0.; 3.; 1e30 ]) :: scope.floats)
    else
      one_of
        K.
          [
            operation;
            operation;
            (fun () -> (x () *. x ()) +. x ());
            (fun () -> fma (x ()) (x ()) (x ()));
            (fun () ->
              intrinsic (pick [ "floor"; "rint"; "fabs"; "sqrt" ]) [ x () ]);
            (fun () -> cast f32 (whole scope below));
            (fun () ->
              cast f32
                (pick (real_operators ()) (cast f16 (x ())) (cast f16 (x ()))));
          ]
  and truth scope depth =
    let of_ints () = pick (comparisons ()) (whole scope depth) (whole scope 0)
    and of_floats () =
      pick (comparisons ()) (real scope depth) (real scope 0)
    in
    one_of
      K.
        [
          of_ints;
          of_floats;
          (fun () ->
            pick [ ( && ); ( || ); ( = ) ] (of_floats ()) (not (of_ints ())));
        ]
  in
  let open K in
  kernel "random"
    (output "ns" i32 @-> output "xs" f32 @-> input "a" i32 @-> input "b" f32
     @-> nil)
  @@ fun ns xs a b ->
  let* t = global_id X in
  let* n = a.%(t) in
  let* x = b.%(t) in
  let* y = b.%((t + int 1) mod length b) in
  let scope = { ints = [ t; n ]; floats = [ x; y ]; counters = [] } in
  seq
    (List.init results @@ fun k ->
     let i = (t * int results) + int k in
     seq [ ns.%(i) <- whole scope 3; xs.%(i) <- real scope 3 ])

let run (launch : Kit.launcher) kernel =
  let ns = Kit.zeros (threads * results)
  and xs = Nx_array.zeros Float32 [| threads * results |] in
  let a = Array.init threads (fun i -> (i - 16) * i * i * i * 4099)
  and b =
    Array.init threads (fun i -> float (i - 12) *. (1.37 ** float (i mod 9)))
  in
  launch kernel ~grid:[| threads |]
    [ Array ns; Array xs; Array (Kit.ints a); Array (Kit.floats b) ];
  Array.append (Array.map float (Kit.to_ints ns)) (Nx_array.to_array xs)
