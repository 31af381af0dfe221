# frozen_string_literal: true

module Stratrace
  # A set of USDT probes, which tracers see from now until the process ends.
  #
  #   app = Stratrace::Provider.new('myapp', 'query-start' => [String, Integer], idle: [])
  #   app['query-start'].fire('SELECT 1', 42)
  class Provider
    LETTERS = { Integer => 'i', String => 's' }.freeze
    private_constant :LETTERS

    attr_reader :name

    def initialize(name, probes)
      @name = -name.to_s
      declared = probes.map { |probe, types| [probe.to_s, letters_for(probe, types)] }
      @probes = declared.map(&:first).zip(load_provider(@name, *declared.flatten)).to_h.freeze
      freeze
    end

    # The probe of that name, which has +fire+, <tt>enabled?</tt> and +name+. Raises KeyError if there is none.
    def [](probe)
      @probes.fetch(probe.to_s)
    end

    private

    def letters_for(probe, types)
      return LETTERS.values_at(*types).join if types.is_a?(Array) && types.all? { |type| LETTERS.key?(type) }

      raise TypeError, "probe #{probe} needs an Array of Integer and String, not #{types.inspect}"
    end
  end
end
